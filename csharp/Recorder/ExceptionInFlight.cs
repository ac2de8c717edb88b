#nullable enable

namespace TfMirror.Recording;

using System;
using System.Reflection;
using System.Runtime.InteropServices;

/// <summary>Tells a <c>using</c> block that ends from one that an exception is leaving.</summary>
internal static class ExceptionInFlight
{
    /// <summary>Zero if there is none. Mono and native AOT cannot tell, and give null: there only Finish and Close close a run.</summary>
    public static IntPtr? Address()
    {
        // .NET Standard does not declare the method.
        MethodInfo? method = typeof(Marshal).GetMethod("GetExceptionPointers", Type.EmptyTypes);
        try
        {
            return (IntPtr?)method?.Invoke(null, null);
        }
        catch (TargetInvocationException error) when (error.InnerException is NotSupportedException or NotImplementedException)
        {
            return null;
        }
    }
}
